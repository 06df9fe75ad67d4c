local check = require "check"
local values = check.values
local function write(name, text) assert(io.open(name, "w")):write(text):close() end

package.path, package.cpath = "./?.lua;./?_init.lua", "./?.so"
write("counted.lua", "loads = (loads or 0) + 1 return { ... }")
local module, origin = require "counted"
values(module[1], module[2], origin)("counted", "./counted.lua", "./counted.lua")
values(require "counted", package.loaded.counted, loads)(module, module, 1)

write("silent_init.lua", "")
values(require "silent")(true, "./silent_init.lua")
write("own.lua", "package.loaded[...] = 'set by itself'")
values((require "own"))("set by itself")

function package.preload.early(...) return table.concat({ ... }, " ") end
values(require "early")("early :preload:", ":preload:")

write("broken.lua", "?")
check.raises("error loading module 'broken' from file './broken.lua'", require, "broken")
values(pcall(require, "a.b"))(false, "module 'a.b' not found:\n\tno field package.preload['a.b']\n\t"
  .. "no file './a/b.lua'\n\tno file './a/b_init.lua'\n\tno file './a/b.so'\n\tno file './a.so'")

table.insert(package.searchers, function(name) return function(_, data) return name .. data end, "!" end)
values(require "made")("made!", "!")

values(package.searchpath("own", "?.txt;?.lua"))("own.lua")
values(package.searchpath("x.y", "?.a;?.b", ".", "-"))(nil, "no file 'x-y.a'\n\tno file 'x-y.b'")
values(package.config, package.loaded.string, package.loaded._G)("/\n;\n?\n!\n-\n", string, _G)
values(select(3, package.loadlib("./absent.so", "f")))("open")
package.path = nil
check.raises("'package.path' must be a string", require, "absent")
