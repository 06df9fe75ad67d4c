local check = require "check"

local width <const>, name <const> = 6, "box"
local area <const> = width * 7
local list <const> = {}
list[1] = area
check.values((function() return area, name, list[1], name:upper() end)())(42, "box", 42, "BOX")

check.rejects("local x <const> = 1 x = 2", "attempt to assign to const variable 'x'")
check.rejects("local x <const> = {} return function() x = 2 end", "attempt to assign to const variable 'x'")
check.rejects("local x <close> = nil x = 2", "attempt to assign to const variable 'x'")
check.rejects("local x <static> = 1", "unknown attribute 'static'")
check.rejects("local a <close>, b <close> = nil", "multiple to-be-closed variables in local list")
