// A library with the C++ library linked into it has an `operator new` of its own, which calls `malloc`.
//@ modes: cc run light
//@ opt: -O2
//@ unit: PRIVATE gcc shared -static-libstdc++ -Wl,--exclude-libs,ALL
#ifdef PRIVATE
int *exchange(int *old) {
    delete old;
    return new int(0);
}
#else
int *exchange(int *old);

int main() {
    delete exchange(new int(1));
}
#endif
