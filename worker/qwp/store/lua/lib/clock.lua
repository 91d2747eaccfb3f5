-- Redis's clock, read once. Times are in ms, but the scores of `delayed` are seconds, as PHP's are.

local time = redis.call('TIME') -- {Unix seconds, microseconds}, both as text
local now = time[1] * 1000 + math.floor(time[2] / 1000) -- Unix ms

export(now, time)
