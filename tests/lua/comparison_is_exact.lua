local check = require "check"
local values = check.values
local max, min, exact = math.maxinteger, math.mininteger, 1 << 53

values(1 == 1.0, 0 == -0.0, "1" == 1, nil == false, {} == {})(true, true, false, false, false)
values(exact + 1 == exact + 0.0, exact + 1 > exact + 0.0, exact + 1 <= exact + 0.0)(false, true, false)
values(max < 2.0 ^ 63, max == 2.0 ^ 63, min == -2.0 ^ 63, min < -2.0 ^ 63)(true, false, true, false)
values(1 < 1.5, 1.5 < 2, -1.5 < -1, 2 <= 1.5, max < math.huge)(true, true, true, false, true)
values("a" < "b", "a" < "ab", "" < "a", "Z" < "a", "10" < "9")(true, true, true, true, true)
values("a\0b" < "a\0c", "a\0" > "a", "\200" > "z", "a" <= "a")(true, true, true, true)
values(("x"):rep(100) == ("x"):rep(50) .. ("x"):rep(50))(true)

check.fails("return 1 < '2'", "attempt to compare number with string")
check.fails("return {} <= {}", "attempt to compare two table values")
check.fails("local a return a > 1", "attempt to compare number with nil")
check.fails("return true < false", "attempt to compare two boolean values")
