local check = require "check"
local values = check.values
local min, max = math.mininteger, math.maxinteger
local text = "hello"

values(text:sub(2, 3), text:sub(-3), text:sub(0), text:sub(4, 2), text:sub(6), text:sub(2, -2))("el", "llo", "hello", "", "", "ell")
values(text:sub(min, max), text:sub(max), text:sub(1, min), text:sub(2.0, "3"))("hello", "", "", "el")
values(text:byte(), text:byte(-1), text:byte(2, 3))(104, 111, 101, 108)
values(text:byte(10))()
values(string.char(), string.char(0, 255), #"a\0b", string.len(100))("", "\0\255", 3, 3)
values(("aB\0\xE9"):upper(), ("aB\0\xC9"):lower(), ("ab\0"):reverse())("AB\0\xE9", "ab\0\xC9", "\0ba")
values(("ab"):rep(3), ("ab"):rep(3, ", "), ("ab"):rep(0), ("ab"):rep(-1, "x"), ("ab"):rep(1, "x"))("ababab", "ab, ab, ab", "", "", "ab")

check.raises("value out of range", string.char, 256)
check.raises("resulting string too large", string.rep, "ab", max)
check.raises("resulting string too large", string.rep, "a", 1 << 62, "bcd")
