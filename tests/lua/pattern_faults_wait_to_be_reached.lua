local check = require "check"

-- A fault is an error only when matching gets to it.
for fault, message in pairs {
  ["%"] = "ends with '%'",
  ["[a"] = "missing ']'",
  ["%bx"] = "missing arguments to '%b'",
  ["%fx"] = "missing '[' after '%f'",
  ["%1"] = "invalid capture index %1",
  [")"] = "invalid pattern capture",
  ["("] = "unfinished capture",
  [("()"):rep(33)] = "too many captures",
} do
  check.values(("abc"):match("x" .. fault))(nil)
  check.raises(message, string.match, "abx", "x" .. fault)
end
check.values(("ab"):gsub("(a", "x"))("xb", 1)

-- Only repetitions that have something to take count towards the limit.
local letters = ("a"):rep(199)
check.equal(letters:match(("a?"):rep(199)), letters)
check.raises("pattern too complex", string.match, letters .. "a", ("a?"):rep(200))
check.equal(letters:match(("b?b*b-"):rep(500) .. "a"), "a")
check.raises("pattern too complex", string.match, ("ab"):rep(100), ("a+b+"):rep(100))
check.equal(select("#", letters:find(("(a)"):rep(32))), 34)

-- The same text is an anchor in one function and not in another, in any order.
for _ = 1, 2 do
  check.equal(("a^a"):find("^a"), 1)
  check.equal(("a^a"):gmatch("^a")(), "^a")
end

-- A pattern stays whole while its replacement function uses a thousand others.
check.values(("k=v, x=y"):gsub("(%a)=(%a)", function(key, value)
  for i = 1, 1000 do check.equal(("n" .. i):match("^n(" .. i .. ")$"), tostring(i)) end
  return value .. (key:gsub(".", "<%0>"))
end))("v<k>, y<x>", 2)

-- Odd sets.
check.equal(("]"):match("[]]"), "]")
check.equal(("-"):match("[a-]"), "-")
check.equal(("]"):match("[#-%%]"), "]")
check.equal(("a\0"):find("%z"), 2)
check.values(("aa"):match("()a%1"))(nil)
