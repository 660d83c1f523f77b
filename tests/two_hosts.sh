#!/usr/bin/env bash
# Runs its arguments as two MPI ranks, in two network namespaces with one link between them and no other.
# The link is down while the file `cut-the-link` exists. What came over it is counted in `received-bytes`.
set -euo pipefail
PATH=$PATH:/usr/sbin
near=pipe-near-$$ far=pipe-far-$$
trap 'kill $(jobs -p) $(ip netns pids "$far") 2>/dev/null || true; ip netns delete "$near"; ip netns delete "$far"' EXIT
ip netns add "$near"
ip netns add "$far"
ip link add wire netns "$near" type veth peer name wire netns "$far"
ip -n "$near" address add 10.77.0.1/24 dev wire
ip -n "$far" address add 10.77.0.2/24 dev wire
for host in "$near" "$far"; do ip -n "$host" link set lo up && ip -n "$host" link set wire up; done

# In ssh's place. With a name of its own, the far host shares no memory with the near one.
cat >reach <<REACH
#!/bin/sh
shift
exec ip netns exec $far unshare --uts sh -c "hostname far; \$*"
REACH
chmod +x reach
{
    until [ -e cut-the-link ]; do sleep 0.1; done
    ip -n "$far" link set wire down
    while [ -e cut-the-link ]; do sleep 0.1; done
    ip -n "$far" link set wire up
} >/dev/null 2>&1 &

ip netns exec "$near" timeout -s KILL 200 mpirun --host 10.77.0.1,10.77.0.2 --bind-to none -x PIPE_RANK_TIMEOUT \
    --mca plm_rsh_agent "$PWD/reach" --mca btl self,tcp --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire "$@"
ip netns exec "$near" cat /sys/class/net/wire/statistics/rx_bytes >received-bytes
