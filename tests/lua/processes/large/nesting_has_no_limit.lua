-- Copies do not recurse, and sharing does not multiply their size.
local check, process = require "check", require "process"

local list
for i = 1, 300000 do list = { number = i, next = list } end
check.values(process.join(process.spawn(function(node)
  local length = 0
  while node do length, node = length + 1, node.next end
  return length
end, list)))(true, 300000)

local tree = { ("x"):rep(1e6) }
for _ = 1, 200 do tree = { tree, tree, tree[#tree] } end
process.send(1, tree)
tree = process.receive()
assert(tree[1] == tree[2] and #tree[3] == 1e6)

check.equal(select("#", process.join(process.spawn(table.unpack, {}, 1, 50000))), 50001)
