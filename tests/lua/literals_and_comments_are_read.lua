local check = require "check"
local equal, values = check.equal, check.values

values(("\a\b\f\n\r\t\v\\\"\'"):byte(1, -1))(7, 8, 12, 10, 13, 9, 11, 92, 34, 39)
equal("\65\066\0677\x41\x6a", "ABC7Aj")
equal("\u{41}\u{e9}\u{20AC}\u{7FFFFFFF}", "A\xC3\xA9\xE2\x82\xAC\xFD\xBF\xBF\xBF\xBF\xBF")
equal("a\z
       b\
c", "ab\nc")
equal([[
first]], "first")
equal([==[a]]b]=]\n]==], "a]]b]=]\\n")
equal(1 --[[ two ]] + --[=[ ]] ]=] 2, 3) --[ not a long comment
values(0xA, 0Xa.8p1, 1E2, 3e-1, .5, 5., 007)(10, 21.0, 100.0, 0.3, 0.5, 5.0, 7)

for _, ending in ipairs { "\n", "\r", "\r\n", "\n\r" } do
  local source = ("return [[@a@b]],@debug.getinfo(1, 'l').currentline"):gsub("@", ending)
  values(load(source)())("a\nb", 4)
end
equal(load("return '\xff\xfe'")(), "\255\254")
values(load(";;; return;")())()
