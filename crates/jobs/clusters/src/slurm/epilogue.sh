: >"$STOKER_FILES.chief"
for worker in "${workers[@]}"; do
  [ "$status" = 0 ] || break
  # A signal interrupts `wait`.
  while wait "$worker"; status=$?; kill -0 "$worker" 2>/dev/null; do :; done
done
[ -z "$cache" ] || rm -rf "$cache"
[ -z "$unsent" ] || rmdir "$unsent" 2>/dev/null

state=$(scontrol show job "$job")
if [[ -n $state && $state != *JobState=RUNNING* ]]; then
  echo stopped >"$STOKER_FILES.code"
  exit "$status"
fi
echo "$status" >"$STOKER_FILES.code"
if [ "$status" != 0 ] && [ "$retries" != 0 ] && [ ! -e "$folder/cancelled" ] && [ ! -e "$folder/final" ]; then
  # Being preempted uses up no retry.
  [[ $state == *\ PreemptTime=[0-9]* ]] && retries=-1 || echo "$STOKER_ATTEMPT" >>"$folder/failures"
  if [ "$retries" = -1 ] || [ "$(wc -l <"$folder/failures")" -le "$retries" ]; then
    scontrol requeue "$job" && sleep 60
  fi
fi
exit "$status"
