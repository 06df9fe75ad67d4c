local check = require "check"
local values = check.values
local one, all = 1, -1

values(0xF0 & 0x3C, 0xF0 | 0x0F, 0xFF ~ 0x0F, ~0)(0x30, 0xFF, 0xF0, -1)
values(one << 63, one << 64, one << -1, 4 >> -one)(math.mininteger, 0, 0, 8)
values(all >> 1, all >> 63, all >> 64, all << math.mininteger, all >> math.mininteger)(math.maxinteger, 1, 0, 0, 0)
values(2.0 | 1, ~0.0, 8.0 >> 1.0)(3, -1, 4)
values(1 | 2 ~ 3 & 4 << 1, 1 << 2 + 1)(3, 8)

check.fails("return 1.5 | 1", "number has no integer representation")
check.fails("return 2^63 & 1", "number has no integer representation")
check.fails("return {} | 1", "attempt to perform bitwise operation on a table value")
check.fails("local word = 'x' return word & 1", "attempt to perform bitwise operation on a string value")
