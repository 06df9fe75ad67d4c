-- find, match, gmatch and gsub over a web server's log.

local lines = {}
for i = 1, 2000 do
  lines[i] = string.format('10.0.%d.%d - [%02d/Mar/2024:10:%02d:07] "GET /shop/item%d?q=(a(b)%d)&lang=en" %d %d',
    i % 256, i * 7 % 256, i % 28 + 1, i % 60, i, i % 9, i % 11 == 0 and 404 or 200, i * 13)
end
local log = table.concat(lines, "\n")
local months = { Mar = "March" }

local sum = 0
for _ = 1, 8 do
  for line in log:gmatch("[^\n]+") do
    local address, day, path, status = line:match('^([%d.]+) %- %[(%d+)/.-%] "%u+ (%S+)" (%d+)')
    sum = sum + #address + tonumber(day) + tonumber(status) + #path:match("%b()")
    for key, value in path:gmatch("[?&](%w+)=([^&]*)") do sum = sum + #key + #value end
    sum = sum + line:find("lang=", 1, true) + line:find("%d+$") + #line:match("^%s*(.-)%s*$")
  end
  sum = sum + #log:gsub("%s+", " ") + #log:gsub("(%w+)=(%w+)", "%2=%1") + #log:gsub("%f[%a]%u%l+", months)
  sum = sum + #log:gsub("%d+", function(digits) return #digits end)
end
print(sum)
