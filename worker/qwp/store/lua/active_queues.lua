#!lua flags=allow-oom
-- The queues that deserve a look.
--
-- Guarantee: It writes nothing.
-- Inputs:
--   few: as for read_news in lib/news.lua
--   within: likewise
-- Result: a list of names

local read_news = import('news')
local request = import('request')

return (select(2, read_news(request.few, 0, request.within)))
