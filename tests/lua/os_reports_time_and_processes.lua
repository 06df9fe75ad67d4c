local check = require "check"
local values = check.values

values(os.date("!%Y-%m-%d %H:%M:%S %a %b %j %%", 951782400))("2000-02-29 00:00:00 Tue Feb 060 %")
local date = os.date("!*t", 86399)
values(date.year, date.month, date.day, date.hour, date.min, date.sec, date.wday, date.yday)(1970, 1, 1, 23, 59, 59, 5, 1)
values(os.time(os.date("*t", 1e9)), os.difftime(5, 3), math.type(os.clock()))(1000000000, 2.0, "float")
date = { year = 2023, month = 14, day = 30 }
os.time(date)
values(date.year, date.month, date.day, date.hour)(2024, 3, 1, 12)
check.raises("field 'day' missing in date table", os.time, { year = 2000, month = 1 })
check.raises("invalid conversion specifier '%Q'", os.date, "%Q")

local name = os.tmpname()
values(os.rename(name, name .. ".moved"), os.remove(name .. ".moved"))(true, true)
values(os.remove(name))(nil, name .. ": No such file or directory", 2)
values(os.getenv "SURELY_NOT_SET", os.getenv "LUA_PATH" ~= nil, os.setlocale(), os.setlocale "nowhere")(nil, true, "C", nil)

values(os.execute(), os.execute "exit 0")(true, true, "exit", 0)
values(os.execute "exit 3")(nil, "exit", 3)
values(os.execute "kill -TERM $$")(nil, "signal", 15)
local pipe = io.popen "echo out; exit 2"
values(pipe:read "a", pipe:close())("out\n", nil, "exit", 2)
values(io.popen("cat > piped", "w"):write("in"):close())(true, "exit", 0)
values(io.open("piped"):read "a")("in")
