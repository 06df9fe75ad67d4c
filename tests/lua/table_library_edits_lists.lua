local check = require "check"
local values = check.values
local concat, insert, remove, move = table.concat, table.insert, table.remove, table.move

local list = { "b" }
insert(list, "d")
insert(list, 1, "a")
insert(list, 3, "c")
insert(list, 5, "e")
values(concat(list), concat(list, ", ", 2, 3), concat(list, "", 3, 2), concat { 1, 2.0 })("abcde", "b, c", "", "12.0")
values(remove(list), remove(list, 1), remove(list, 4), remove {}, concat(list))("e", "a", nil, nil, "bcd")
values(concat(move({ 1, 2, 3 }, 1, 3, 2)), concat(move({ 1, 2, 3 }, 2, 3, 1)), concat(move({ 1, 2 }, 1, 2, 2, { 9 })))("1123", "233", "912")
values(table.pack(nil, nil).n, table.unpack({ [0] = "z", "a" }, 0, 2))(2, "z", "a", nil)
values(table.unpack({ [math.maxinteger] = 1 }, math.maxinteger, math.maxinteger))(1)

local proxy = setmetatable({}, { __index = list, __newindex = list, __len = function() return #list end })
insert(proxy, 1, "z")
table.sort(proxy)
values(remove(proxy, 1), concat(proxy), next(proxy), table.unpack(proxy))("b", "cdz", nil, "c", "d", "z")

check.raises("position out of bounds", insert, {}, 2, "x")
check.raises("position out of bounds", remove, { 1 }, 3)
check.raises("wrong number of arguments to 'insert'", insert, {}, 1, 2, 3)
check.raises("invalid value (table) at index 2 in table for 'concat'", concat, { 1, {} })
check.raises("too many results to unpack", table.unpack, {}, 1, 1e8)
check.raises("destination wrap around", move, {}, 1, 2, math.maxinteger)
check.raises("object length is not an integer", insert, setmetatable({}, { __len = function() return "x" end }), 1)
