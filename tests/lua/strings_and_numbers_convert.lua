local check = require "check"
local values = check.values

values("10" + 1, "1.5" * 2, "0x10" - 0, " 2 " ^ 2, -"3", "7" // "2", "7" % 4)(11, 3.0, 16, 4.0, -3, 3, 3)
values(1 .. 2, 1.0 .. "", -0.0 .. "", 2 ^ 53 .. "")("12", "1.0", "-0.0", "9.007199254741e+15")
values(tostring(1e15), tostring(1e100), tostring(0.1), tostring(1 / 3))("1e+15", "1e+100", "0.1", "0.33333333333333")
values(tostring(1e-5), tostring(100000.0), tostring(math.huge))("1e-05", "100000.0", "inf")
values(tostring(math.mininteger), tostring(nil), tostring(true))("-9223372036854775808", "nil", "true")

values(tonumber "  -0x1p4\n", tonumber "1e2", tonumber ".5", tonumber "5.", tonumber "+7")(-16.0, 100.0, 0.5, 5.0, 7)
values(tonumber "9223372036854775807", tonumber "9223372036854775808")(math.maxinteger, 2.0 ^ 63)
values(tonumber "-9223372036854775808", tonumber "0x.8", tonumber "1e999")(math.mininteger, 0.5, math.huge)
for _, bad in ipairs { "", " ", "0x", "1e", "1 2", "inf", "nan", "1\0", "--1", ".", "1_000", {} } do
  check.equal(tonumber(bad), nil)
end
values(tonumber("ff", 16), tonumber(" -101 ", 2), tonumber("Zz", 36), tonumber("8", 8))(255, -5, 1295, nil)

check.raises("base out of range", tonumber, "1", 37)
check.raises("string expected, got number", tonumber, 1, 10)
check.raises("value expected", tonumber)
check.fails("return 'ten' + 1", "attempt to add a 'string' with a 'number'")
