check_PROGRAMS = fine leak race
fine_SOURCES = faults.c
leak_SOURCES = faults.c
race_SOURCES = faults.c
TESTS = $(check_PROGRAMS)
@VALGRIND_CHECK_RULES@
