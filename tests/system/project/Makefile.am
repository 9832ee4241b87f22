bin_PROGRAMS = app
noinst_LIBRARIES = libarchive.a
lib_LTLIBRARIES = libshared.la
libarchive_a_SOURCES = archive.c
libshared_la_SOURCES = shared.c
app_SOURCES = main.cpp
app_LDADD = libarchive.a libshared.la
