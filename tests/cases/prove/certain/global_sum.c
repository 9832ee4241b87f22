// A loop to a constant runs off a global.
//@ modes: prove
//@ stderr: reads 4 bytes at offset 0 to 52 of `array`, which has 40
int array[10];
int sum(void) {
    int total = 0;
    for (int i = 0; i < (BAD ? 14 : 10); i++) total += array[i]; //~ out-of-bounds certain=true block.name=array
    return total;
}
