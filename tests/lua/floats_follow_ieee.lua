local check = require "check"
local equal = check.equal
local huge, nan, zero = math.huge, 0 / 0, 0.0

equal(1 / zero, huge)
equal(-1 / zero, -huge)
equal(-zero, -0.0)
equal(zero * -1, -0.0)
equal(-zero + 0, 0.0)
equal(1 // zero, huge)
equal(1 % zero, nan)
equal(7.5 // 2, 3.0)
equal(-7.5 // 2, -4.0)
equal(-7.5 % 2, 0.5)
equal(7.5 % -2, -0.5)
equal(5 % huge, 5.0)
equal(-5 % huge, huge)
equal(5 % -huge, -huge)
equal(huge % 2, nan)
equal(1 + 1.0, 2.0)
equal(math.maxinteger + 1.0, 2.0 ^ 63)
check.values(nan == nan, nan ~= nan, nan < 1, nan <= 1, nan > 1, nan >= 1)(false, true, false, false, false, false)
check.values(not (nan < 1), not (nan >= 1))(true, true)
