exit: 2
schema: 1
error:
  message: There is no example called 'nothing'.
  hint: 'Try: rx5600xt.'
  exit: 2
