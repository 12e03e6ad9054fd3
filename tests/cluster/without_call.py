"""Runs a command with one system call taken away, as a seccomp profile that lacks it would."""
import ctypes
import errno
import os
import sys

ALLOW, ERRNO, MASKED_EQUAL, CLONE_NEWUSER = 0x7fff0000, 0x50000, 7, 0x10000000


class Comparison(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("operator", ctypes.c_int),
                ("mask", ctypes.c_uint64), ("value", ctypes.c_uint64)]


seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
call, *command = sys.argv[1:]

# Every profile allows a clone that makes no namespace.
only_namespaces = Comparison(0, MASKED_EQUAL, CLONE_NEWUSER, CLONE_NEWUSER)
assert seccomp.seccomp_rule_add_array(
    rules, ERRNO | errno.ENOSYS, seccomp.seccomp_syscall_resolve_name(call.encode()),
    call == "clone", ctypes.byref(only_namespaces)) == 0
assert seccomp.seccomp_load(rules) == 0
os.execvp(command[0], command)
