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

-- A route's value has "SERVICE/RULES" for each share, with bars between them.
local function all_are_waiting(route)
  for service in route:gmatch("([^/|]+)/") do
    if (tonumber(values:lookup(service .. "|wait")) or 0) <= milliseconds() then return false end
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
  while all_are_waiting(route) and txn.sf:stopping() ~= "1" do
    local tick = milliseconds() // tick_length
    if tick ~= counted then count_in(txn, tick, route:match("[^/]+")) end
    counted = tick
    txn:set_var("txn.lbctl_waited", true)
    core.msleep(wait_poll)
  end
end)
