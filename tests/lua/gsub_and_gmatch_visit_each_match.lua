local check = require "check"
local values, log = check.values, check.log()
local gsub = string.gsub

values(gsub("a b c", " ", "_"))("a_b_c", 2)
values(gsub("a b c", " ", "_", 1))("a_b c", 1)
values(gsub("ab", "", "-"))("-a-b-", 3)
values(gsub("a  b", " *", "-"))("-a-b-", 3)
values(gsub("aaa", "^a", 1.5))("1.5aa", 1)
values(gsub("k=v", "(%w)=(%w)", "%2%%%1 %0"))("v%k k=v", 1)
values(gsub("ab", "()%w", "%1"))("12", 2)
values(gsub("a b c", "%w", { a = 1, b = false }))("1 b c", 3)
values(gsub("ab", ".", setmetatable({}, { __index = function(_, key) return key:upper() end })))("AB", 2)
values(gsub("ab cd", "%w+", function(word) return (gsub(word, ".", "%0%0")) end))("aabb ccdd", 2)

check.raises("invalid capture index %2", gsub, "a", "a", "%2")
check.raises("invalid use of '%' in replacement string", gsub, "a", "a", "%x")
check.raises("invalid replacement value (a table)", gsub, "a", "a", { a = {} })
check.raises("string/function/table expected", gsub, "a", "a")

for key, value in ("a=1, b=2"):gmatch("(%w)=(%w)") do log(key .. value) end
for field in ("x,,y"):gmatch("[^,]*") do log("<" .. field .. ">") end
for position in ("abc"):gmatch("()", 3) do log(position) end
for caret in ("^a"):gmatch("^a") do log(caret) end
values(log())("a1 b2 <x> <> <y> 3 4 ^a")
