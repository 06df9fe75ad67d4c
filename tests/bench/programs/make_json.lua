-- Writes a 10 MB JSON document of user records: make_json.lua FILE

local file = assert(io.open(arg[1], "w"))
local cities = { "Lagos", "S\\u00e3o Paulo", "Oslo", "Kyoto", "Quito" }
local record = '{"id":%d,"name":"user %d","active":%s,"score":%.3f,"manager":null,'
  .. '"address":{"city":"%s","zip":"%05d"},"tags":["t%d","t%d"],"history":[%d,%d,%d],'
  .. '"note":"line one\\nline \\"two\\" of record %d"}'
local written, id = 0, 0
while written < 10e6 do
  id = id + 1
  local text = record:format(id, id, id % 3 == 0, id / 7, cities[id % #cities + 1], id * 31 % 99991,
    id % 17, id % 101, id * 3, id % 1000, -id, id)
  file:write(id == 1 and "[" or ",\n", text)
  written = written + #text + 2
end
assert(file:write("]\n"):close())
