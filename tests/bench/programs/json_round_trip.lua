-- Decodes and encodes a document with dkjson's pure-Lua codec: json_round_trip.lua FILE

local json = require "dkjson"
local file = assert(io.open(arg[1], "rb"))
local records = assert(json.decode(file:read("*a"), 1, json.null))
print(#records, #json.encode(records))
