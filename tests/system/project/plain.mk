CFLAGS = -O2 -Wall -Werror -fPIC -MMD
CXXFLAGS = $(CFLAGS)

app: main.o libarchive.a libshared.so
	$(CXX) -Werror main.o -L. -larchive -lshared -Wl,-rpath,'$$ORIGIN' -o $@

libarchive.a: archive.o
	$(AR) rcs $@ $^

libshared.so: shared.o
	$(CC) -shared -Wl,-z,defs $^ -o $@
