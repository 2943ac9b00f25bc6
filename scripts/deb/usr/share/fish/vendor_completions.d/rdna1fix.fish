_RDNA1FIX_COMPLETE=fish_source rdna1fix | source
