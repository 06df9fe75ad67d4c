local check = require "check"
local values, log = check.values, check.log()
local text = "aé€😀"

values(utf8.char(97, 0xE9, 0x20AC, 0x1F600), utf8.char(), utf8.len(text), utf8.len(text, 4))(text, "", 4, 2)
values(utf8.codepoint(text, 1, -1))(97, 0xE9, 0x20AC, 0x1F600)
values(utf8.offset(text, 3), utf8.offset(text, -1), utf8.offset(text, 0, 5), utf8.offset(text, 5), utf8.offset(text, 6))(4, 7, 4, 11, nil)
for position, code in utf8.codes(text) do log(position .. ":" .. code) end
values(log(), select(2, text:gsub(utf8.charpattern, "")))("1:97 2:233 4:8364 7:128512", 4)

for _, bad in ipairs { "\x80", "\xC0\x80", "\xE2\x82", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xFF" } do
  values(utf8.len("ok" .. bad))(nil, 3)
  check.raises("invalid UTF-8 code", utf8.codepoint, bad)
end
values(utf8.len("\u{D800}", 1, -1, true), utf8.codepoint("\u{7FFFFFFF}", 1, 1, true))(1, 0x7FFFFFFF)

check.raises("invalid UTF-8 code", function() for _ in utf8.codes "a\xFF" do end end)
check.raises("value out of range", utf8.char, -1)
check.raises("out of bounds", utf8.codepoint, text, 20)
check.raises("initial position is a continuation byte", utf8.offset, text, 1, 3)
