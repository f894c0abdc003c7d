-- Keeps a request in the frontend while its services have no endpoint, until one serves or the time is up.
local most_waiting, wait_poll, tick_length = 2000, 40, 200

-- A request that is aborted is not told so. Those that wait are therefore counted anew in each tick of the clock.
local census = {tick = 0, present = 0, last = 0, services = {}}

-- The count of the last tick goes into a variable, for the socket. A small buffer must hold it.
local function publish(txn)
  local text = tostring(milliseconds())
  for service, count in pairs(census.services) do
    if #text < 3000 then text = text .. " " .. service .. " " .. count end
  end
  txn:set_var(census_variable .. core.thread, text)
end

local function count_in(txn, tick, service)
  if tick ~= census.tick then
    if tick == census.tick + 1 then publish(txn) end
    census.tick, census.last, census.present = tick, tick == census.tick + 1 and census.present or 0, 0
    census.services = {}
  end
  census.present = census.present + 1
  census.services[service] = (census.services[service] or 0) + 1
end

-- Each thread that has a census of its own gets an equal part of the room.
local threads

local function has_room(tick)
  threads = threads or core.thread == 0 and 1 or core.get_info().Nbthread
  return tick - census.tick > 1 or math.max(census.present, census.last) < most_waiting // threads
end

local function own_deadline(service) return tonumber(values:lookup(service .. "|wait")) or 0 end

-- Returns the current worker's deadline for a service, or 0 if there is no such worker.
local function ask_deadline(service)
  local socket = core.tcp()
  socket:settimeout(2)
  local is_sent = socket:connect("unix@" .. waiting_socket)
    and socket:send("PROXY UNKNOWN\r\nGET " .. ask_path .. service .. " HTTP/1.0\r\n\r\n")
  local reply = is_sent and socket:receive("*a") or ""
  socket:close()
  return tonumber(reply:match("^HTTP/1.%d 200 .*\r\n\r\n(%d+)$")) or 0
end

-- An old worker hears nothing more from lbctl. It keeps its requests all the same, and one of them asks the current
-- worker for all. If it handed them on instead, each would keep one more worker alive at every reload.
local told = {}

local function deadline_of(txn, service)
  if txn.sf:stopping() ~= "1" then return own_deadline(service) end
  told[service] = told[service] or {deadline = own_deadline(service), asked = 0}
  local word = told[service]
  if milliseconds() - word.asked >= wait_poll then
    word.asked = milliseconds()
    word.deadline = ask_deadline(service)
  end
  return word.deadline
end

-- A route's value has "SERVICE/RULES" for each share, with bars between them.
local function all_are_waiting(txn, route)
  for service in route:gmatch("([^/|]+)/") do
    if deadline_of(txn, service) <= milliseconds() then return false end
  end
  return true
end

local function is_answered(route)
  local rules = route:match("[^|]*")
  return rules:find("+respond+", 1, true) or rules:find("+redirect+", 1, true) or rules:find("+maintenance+", 1, true)
end

core.register_action("lbctl_wait", {"http-req", "tcp-req"}, function(txn)
  local route, counted = txn:get_var("txn.lbctl_route"), nil
  if is_answered(route) or not has_room(milliseconds() // tick_length) then return end
  while all_are_waiting(txn, route) do
    local tick = milliseconds() // tick_length
    if tick ~= counted then count_in(txn, tick, route:match("[^/]+")) end
    counted = tick
    txn:set_var("txn.lbctl_waited", true)
    core.msleep(wait_poll)
  end
end)
