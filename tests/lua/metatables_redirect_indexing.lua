local check = require "check"
local values = check.values

local store = { present = false }
local proxy = setmetatable({}, { __index = store, __newindex = store })
local outer = setmetatable({}, { __index = proxy, __newindex = proxy })
outer.key, outer[1] = "value", "first"
values(outer.key, outer[1], outer.present, store.key, next(outer))("value", "first", false, "value", nil)
values(rawset(outer, "key", "own"), outer.key, store.key)(outer, "own", "value")

local holes = setmetatable({ 1, nil, 3 }, { __index = function(self, key) return #"ab" * key, self end })
values(holes[1], holes[2], holes[4])(1, 4, 8)

local loop = {}
setmetatable(loop, { __index = loop, __newindex = loop })
check.raises("'__index' chain too long; possible loop", function() return loop.key end)
check.raises("'__newindex' chain too long; possible loop", function() loop.key = 1 end)

local guarded = setmetatable({}, { __metatable = "private" })
values(getmetatable(guarded), getmetatable(1), getmetatable("").__index)("private", nil, string)
check.raises("cannot change a protected metatable", setmetatable, guarded, nil)
check.raises("nil or table expected", setmetatable, {}, 1)

values(tostring(setmetatable({}, { __tostring = function() return "shown" end })))("shown")
check.contains(tostring(setmetatable({}, { __name = "Point" })), "Point: 0x")
check.raises("'__tostring' must return a string", tostring, setmetatable({}, { __tostring = function() end }))

-- Values of the other types share one metatable for each type.
debug.setmetatable(0, { __index = math, __call = function(a, b) return a * b end })
debug.setmetatable(nil, { __len = function() return 0 end })
values((2.5):floor(), (6)(7), #nil)(2, 42, 0)
