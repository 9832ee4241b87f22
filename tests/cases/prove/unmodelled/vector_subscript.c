// A subscript of a vector is no access to memory in clang's code, but may be out of range all the same.
//@ modes: prove
//@ stderr: the prover does not model a vector's subscript
int main(int count, char **words) {
    int __attribute__((vector_size(16))) lanes = {1, 2, 3, 4};
    return lanes[BAD ? count : 3];
}
