local lpeg, re = require "lpeg", require "re"
local P, R, S, V, C = lpeg.P, lpeg.R, lpeg.S, lpeg.V, lpeg.C

local operations = { ["+"] = function(a, b) return a + b end, ["*"] = function(a, b) return a * b end }
local function fold(operand, sign)
  local function apply(left, operator, right) return operations[operator](left, right) end
  return lpeg.Cf(operand * lpeg.Cg(C(sign) * operand) ^ 0, apply)
end
local calculator = P {
  "sum",
  sum = fold(V "product", "+"),
  product = fold(R "09" ^ 1 / tonumber + "(" * V "sum" * ")", "*"),
}
print(calculator:match "2*(3+4)+5", calculator:match(("("):rep(50) .. "1" .. (")"):rep(50)))
print(lpeg.Cs((S "aeiou" / string.upper + 1) ^ 0):match(("substitution "):rep(200)))
print(#lpeg.Ct(C(1) ^ 0):match(("x"):rep(5000)), select("#", (C(1) ^ 0):match(("x"):rep(300))))
print(lpeg.Cmt(C(R "09" ^ 1), function(_, position, digits) return position, #digits end):match "12345")
print(re.gsub("hello world", "{[aeiou]}", "<%1>"), re.find("key = 12", "{%d+}"))
print(pcall(lpeg.match, P "a" / function() error("in a capture", 0) end, "a"))
print(pcall(P, { V "missing" }))
print(pcall(function() return P "" ^ 0 end))
print(lpeg.type(P(1)), lpeg.type(1))
print "done"
