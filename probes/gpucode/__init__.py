"""Read which GPU code a file carries, from its headers. No ROCm library is ever loaded."""
