AC_INIT([suite], [1])
AM_INIT_AUTOMAKE([foreign no-dependencies])
AC_PROG_CC
AX_VALGRIND_CHECK
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
