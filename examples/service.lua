-- A price service made of processes, with one bottleneck in it. docs/slow-messages.md finds it.
--
--   vmlua examples/service.lua [REQUESTS FOR EACH CLIENT] [fixed]
--
-- Clients ask a dispatcher, which deals the requests out to a pool of workers. A worker computes a
-- quote, has the ledger record it, and answers the client.

local process = require "process"

local CLIENTS, WORKERS = 8, 4
local requests = math.tointeger(tonumber(arg[1] or 300))
local is_fixed = arg[2] == "fixed"
if not requests or requests < 1 or arg[2] and not is_fixed then
  io.stderr:write("usage: vmlua service.lua [REQUESTS FOR EACH CLIENT] [fixed]\n")
  os.exit(2)
end

local function call(server, request)
  process.send(server, request)
  return (process.receive(nil, function(_, sender) return sender == server end))
end

-- Stands for a write to a disk, which takes as long for one entry as for many.
local function commit(entries)
  process.sleep(0.001)
  return #entries
end

local function ledger()
  process.register("ledger")
  local recorded = 0
  while true do
    local entries, senders = {}, {}
    local entry, sender = process.receive()
    repeat
      entries[#entries + 1], senders[#senders + 1] = entry, sender
      entry = nil
      if is_fixed then entry, sender = process.receive(0) end
    until not entry
    recorded = recorded + commit(entries)
    for _, waiting in ipairs(senders) do process.send(waiting, recorded) end
  end
end

local function quote(order)
  local price = order.quantity * 100
  for day = 1, 2000 do price = price + (order.item * day) % 3 - 1 end
  return price
end

local function worker(ledger_pid)
  while true do
    local job = process.receive()
    local price = quote(job.order)
    call(ledger_pid, { item = job.order.item, price = price })
    process.send(job.client, { item = job.order.item, price = price })
  end
end

local function dispatcher(ledger_pid)
  process.register("dispatcher")
  local pool = {}
  for i = 1, WORKERS do pool[i] = process.spawn_link(worker, ledger_pid) end
  for turn = 0, math.maxinteger do
    local order, client = process.receive()
    process.send(pool[turn % WORKERS + 1], { order = order, client = client })
  end
end

local function client(dispatcher_pid)
  for item = 1, requests do
    process.send(dispatcher_pid, { item = item, quantity = 3 })
    assert(process.receive().item == item)
    process.sleep(0.002)
  end
  return requests
end

local dispatcher_pid = process.spawn_link(dispatcher, process.spawn_link(ledger))
local clients, answered = {}, 0
for i = 1, CLIENTS do clients[i] = process.spawn_link(client, dispatcher_pid) end
for _, pid in ipairs(clients) do answered = answered + select(2, process.join(pid)) end
print(answered .. " requests answered")
