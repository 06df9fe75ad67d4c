local check = require "check"
local equal = check.equal
local min, max = math.mininteger, math.maxinteger

equal(max + 1, min)
equal(min - 1, max)
equal(max * 2, -2)
equal(-min, min)
equal(min // -1, min)
equal(min % -1, 0)
equal(0xffffffffffffffff, -1)
equal(9223372036854775808, 2.0 ^ 63)

-- Each case runs with constants, with variables, and with one of each.
for _, case in ipairs {
  { 7, 2, 3, 1 }, { -7, 2, -4, 1 }, { 7, -2, -4, -1 }, { -7, -2, 3, -1 }, { 6, 3, 2, 0 },
  { -8, 8, -1, 0 }, { -1, 1024, -1, 1023 }, { 1 << 40, 3, 366503875925, 1 },
} do
  local a, b, quotient, remainder = table.unpack(case)
  for _, form in ipairs { { a, b }, { "a", b }, { a, "b" }, { "a", "b" } } do
    local source = ("local a, b = ... return %s // %s, %s %% %s"):format(form[1], form[2], form[1], form[2])
    check.values(load(source)(a, b))(quotient, remainder)
  end
end

check.fails("return 1 // 0", "attempt to divide by zero")
check.fails("local zero = 0 return 1 % zero", "attempt to perform 'n%0'")
equal(6 / 3, 2.0)
equal(2 ^ 3, 8.0)
equal(-2 ^ 2, -4.0)
equal(2 ^ 3 ^ 2, 512.0)
