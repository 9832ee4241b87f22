AC_INIT([app], [1])
AC_CONFIG_AUX_DIR([aux])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
AC_PROG_CXX
LT_INIT
AC_CHECK_FUNCS([strdup no_such_function])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
