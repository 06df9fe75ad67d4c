local check = require "check"
local values = check.values
local find, match = string.find, string.match

values(find("a.b", "."))(1, 1)
values(find("a.b", ".", 1, true))(2, 2)
values(find("abab", "ab", -2))(3, 4)
values(find("abc", "", 4))(4, 3)
values(find("abc", "", 5))(nil)
values(find("key=value", "(%w+)=()"))(1, 4, "key", 5)
values(match("aaab", "a*"), match("aaab", "a-"), match("aaab", "a-b"), match("b", "a+"), match("ab", "a?a?b"))("aaa", "", "aaab", nil, "ab")
values(match("ab", "^b"), match("ab", "^b", 2), match("ab", "a$"), match("a$^", "a$^"))(nil, "b", nil, "a$^")
values(match("f(a(b)c)d)", "%b()"), match("'a'b'", "%b''"), match("(", "%b()"))("(a(b)c)", "'a'", nil)
values(match("THE (quick) fox", "%f[%l]%a+"), find("end", "%f[%A]"))("quick", 4, 3)
values(match([[say "it's" now]], "([\"'])(.-)%1"))('"', "it's")
values(match("abc", "((a)(b))c"))("ab", "a", "b")
values(match("a]-^z", "[]^-]+"), match("abcd", "[^a-b]+"), match("1_x", "[%d_]+"), match("a\0b", "[\0]."))("]-^", "cd", "1_", "\0b")

local bytes = {}
for i = 0, 255 do bytes[i + 1] = i end
bytes = string.char(table.unpack(bytes))
for class, size in pairs { a = 52, c = 33, d = 10, g = 94, l = 26, p = 32, s = 6, u = 26, w = 62, x = 22 } do
  values(#bytes:gsub("%" .. class:upper(), ""), #bytes:gsub("%" .. class, ""))(size, 256 - size)
end

for pattern, message in pairs {
  ["%"] = "malformed pattern (ends with '%')", ["[a"] = "malformed pattern (missing ']')",
  ["(a"] = "unfinished capture", ["a)"] = "invalid pattern capture", ["%1"] = "invalid capture index %1",
  ["%b("] = "missing arguments to '%b'", ["%fa"] = "missing '[' after '%f' in pattern",
  [("()"):rep(33)] = "too many captures",
} do
  check.raises(message, match, "a", pattern)
end
