project('suite', 'c')
faults = executable('faults', 'faults.c')
test('clean', faults, args: 'none')
test('faulty', faults, args: 'write')
