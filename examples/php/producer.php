<?php declare(strict_types=1);

// All that a producer needs: one LPUSH, or one ZADD for a delayed job.
// With $keepResult, workers keep the job's record until so many seconds after its end.
function queue_push(
    Redis|RedisCluster $redis,
    string $queue,
    string $job,
    array $payload = [],
    int $maxAttempts = 3,
    int $delaySeconds = 0,
    int $keepResult = 0,
): string {
    $id = bin2hex(random_bytes(16));
    $json = json_encode([
        'id' => $id,
        'queue' => $queue,
        'job' => $job,
        'payload' => $payload,
        'attempts' => 0,
        'max_attempts' => $maxAttempts,
        'created_at' => time(),
    ] + ($keepResult > 0 ? ['keep_result' => $keepResult] : []), JSON_THROW_ON_ERROR);
    $written = $delaySeconds > 0
        ? $redis->zAdd("queue:$queue:delayed", time() + $delaySeconds, $json)
        : $redis->lPush("queue:$queue:pending", $json);
    if ($written === false) {
        throw new RuntimeException("cannot push to $queue: {$redis->getLastError()}");
    }
    return $id;
}

// The record of a job or a batch: one HGETALL. A job that was pushed as above has none until it
// starts, so it is "unknown" until then, and again once its record has expired.
function queue_status(Redis|RedisCluster $redis, string $id): array
{
    $record = $redis->hGetAll("qwp:job:$id");
    if ($record === false) {
        throw new RuntimeException("cannot read job $id: {$redis->getLastError()}");
    }
    $status = ['state' => $record['state'] ?? 'unknown', 'error' => $record['error'] ?? null];
    if (isset($record['total'])) {
        foreach (['total', 'succeeded', 'failed', 'cancelled', 'unknown'] as $count) {
            $status[$count] = (int) ($record[$count] ?? 0);
        }
        return $status;
    }
    return $status + [
        'progress' => (float) ($record['progress'] ?? 0),
        'message' => $record['message'] ?? '',
        'result' => json_decode($record['result'] ?? 'null', true, flags: JSON_THROW_ON_ERROR),
        'attempts' => (int) ($record['attempts'] ?? 0),
    ];
}
