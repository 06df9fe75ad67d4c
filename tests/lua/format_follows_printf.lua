local check = require "check"
local equal, format = check.equal, string.format

equal(format("%d|%5d|%-5d|%05d|%+d|% d|%.3d|%i", 1, 2, 3, -4, 5, 6, 7, "8"), "1|    2|3    |-0004|+5| 6|007|8")
equal(format("%x|%#X|%o|%x|%c%c|%%", 255, 255, 8, -1, 65, 0), "ff|0XFF|10|ffffffffffffffff|A\0|%")
equal(format("%f|%.0f|%.0f|%8.2f|%#.0f", 1, 0.5, 1.5, -3.14159, 2), "1.000000|0|2|   -3.14|2.")
equal(format("%e|%.1E|%g|%g|%g|%#g", 1234.5, 0.00012, 1e5, 1e6, 0.00001, 1), "1.234500e+03|1.2E-04|100000|1e+06|1e-05|1.00000")
equal(format("%a|%.1A|%5f", 1, 0.75, math.huge), "0x1p+0|0X1.8P-1|  inf")
equal(#format("%.99f", 1e308), 409)
equal(format("%s|%5s|%-5s|%.2s|%s|%s", "a\0", "b", "c", "def", nil, 1.0), "a\0|    b|c    |de|nil|1.0")
equal(format("%s", setmetatable({}, { __tostring = function() return "shown" end })), "shown")
equal(format("%p", 1), "(null)")
equal("table: " .. format("%p", check), tostring(check))

equal(format("%q", 'a"\\\n\r\0001'), '"a\\"\\\\\\\n\\13\\0001"')
for _, value in ipairs { "\0\1\255\n", 0.1, 1.0, -0.0, math.huge, -math.huge, 0 / 0, math.mininteger, true } do
  equal(load("return " .. format("%q", value))(), value)
end

check.raises("bad argument #2 to 'string.format' (no value)", format, "%d")
check.raises("number has no integer representation", format, "%d", 1.5)
check.raises("invalid conversion '%y' to 'format'", format, "%y", 1)
check.raises("invalid conversion specification: '%100d'", format, "%100d", 1)
check.raises("specifier '%q' cannot have modifiers", format, "%5q", "")
check.raises("value has no literal form", format, "%q", {})
check.raises("string contains zeros", format, "%5s", "\0")
