local check = require "check"
local equal, values = check.equal, check.values
local pack, unpack, packsize = string.pack, string.unpack, string.packsize

equal(pack("<i2>i2B", 1, -2, 255), "\1\0\255\254\255")
equal(pack(">f<d", 1, 2), "\x3f\x80\0\0\0\0\0\0\0\0\0\x40")
equal(pack("zs1c3x", "a", "bc", "d"), "a\0\2bcd\0\0\0")
equal(pack("<!4 b i8 b Xi2", 1, 2, 3), "\1\0\0\0\2\0\0\0\0\0\0\0\3\0")
values(packsize "bhilj", packsize "!bd", packsize "Tn c5")(23, 16, 21)
values(unpack("zs1c2", "a\0\2bcde"))("a", "bc", "de", 8)
values(unpack("B", "abc", -1))(99, 4)
for size = 1, 16 do
  values(unpack(">i" .. size, pack(">i" .. size, -100)))(-100, size + 1)
  equal(pack("<I" .. size, 200), pack(">I" .. size, 200):reverse())
end

check.raises("integer overflow", pack, "i1", 128)
check.raises("unsigned overflow", pack, "I1", 256)
check.raises("integral size (17) out of limits [1,16]", pack, "i17", 0)
check.raises("invalid format option 'y'", pack, "y")
check.raises("string longer than given size", pack, "c1", "ab")
check.raises("format asks for alignment not power of 2", pack, "!4i3", 0)
check.raises("variable-length format", packsize, "z")
check.raises("data string too short", unpack, "i4", "abc")
check.raises("unfinished string for format 'z'", unpack, "z", "abc")
check.raises("9-byte integer does not fit into Lua Integer", unpack, "<i9", ("\1"):rep(9))
check.raises("initial position out of string", unpack, "b", "a", 3)
