local check = require "check"
local values = check.values

values(load(("return 6 * 7"):gmatch("."))())(42)
values(load(function() end)())()
values(load(function() error("unreadable", 0) end) == nil)(true)
check.contains(select(2, load(function() return {} end)), "reader function must return a string")
values(load("return 1", "text", "b"))(nil, "attempt to load a text chunk (mode is 'b')")
values(load(string.dump(load ""), "binary", "t"))(nil, "attempt to load a binary chunk (mode is 't')")

local function file(text)
  assert(io.open("chunk.lua", "wb")):write(text):close()
  return "chunk.lua"
end
values(dofile(file "return 1, 2"))(1, 2)
values(dofile(file "\xEF\xBB\xBF#!/bin/lua\nreturn debug.getinfo(1, 'l').currentline"))(2)
values(loadfile(file "return x, ...", "t", { x = 1 })(2))(1, 2)
values(coroutine.wrap(dofile)(file "coroutine.yield 'inside'"))("inside")
values(dofile(file(string.dump(load "return 'dumped'"))))("dumped")
check.raises("chunk.lua:1: unexpected symbol", dofile, file "?")
check.contains(select(2, loadfile "absent.lua"), "cannot open absent.lua")
