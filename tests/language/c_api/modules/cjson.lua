local cjson, safe = require "cjson", require "cjson.safe"

local records = {}
for i = 1, 200 do records[i] = { i, i / 4, "item\n" .. i, i % 2 == 0, cjson.null, { nested = { i } } } end
local text = cjson.encode(records)
print(text)
print(cjson.encode(cjson.decode(text)) == text)
print(cjson.decode '"\\u00e9\\ud83d\\ude00"', cjson.decode "[1e3]"[1])
print(pcall(cjson.decode, '{"open": [1, 2'))
print(pcall(cjson.encode, { print }))
print(pcall(cjson.decode, ("["):rep(2000)))
print(safe.decode "nonsense")
print(safe.encode { [{}] = 1 })
local own = cjson.new()
own.encode_max_depth(1)
print(pcall(own.encode, { {} }))
print(cjson.encode { {} })
print "done"
