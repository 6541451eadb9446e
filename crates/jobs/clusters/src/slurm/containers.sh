apptainer=$(command -v apptainer || command -v singularity)
pyxis=$(srun --help | grep -c -- --container-image)
[ -n "$apptainer" ] || [ "$pyxis" != 0 ] || fail "its image needs Apptainer or Pyxis, and the node has neither"

# A container may see the user's home, so a cache of its own covers the one that has other work's pixels.
whole_cache=${STOKER_HOME:+$STOKER_HOME/cache}
whole_cache=${whole_cache:-${XDG_CACHE_HOME:-$HOME/.cache}/stoker}
if (umask 077 && mkdir -p "$whole_cache/containers-1") 2>/dev/null; then
  [[ $whole_cache != *[,:]* ]] || fail "a container can't mount $whole_cache, which has a comma or a colon"
  cache=$whole_cache/containers-1/slurm-$SLURM_JOB_ID
  mounts+=,$cache:$whole_cache
fi

# Takes an image, and then what `step` does.
in_image() {
  local image=$1 gpus=()
  shift
  if [ -z "$apptainer" ] || { [ "$pyxis" != 0 ] && [[ $image != *.sif && $image != *://* ]]; }; then
    # Pyxis parts a registry from its image with #.
    [[ $image =~ ^([^/.:][^/]*[.:][^/]*)/(.*)$ ]] && image="${BASH_REMATCH[1]}#${BASH_REMATCH[2]}"
    step "$@" --container-image="$image" --container-mounts="$mounts" --container-workdir="$PWD"
  else
    [[ -e $image || $image == *://* ]] || image=docker://$image
    [[ $* != *--gpus-per-task* ]] || gpus=(--nv)
    step "$@" "$apptainer" exec "${gpus[@]}" --bind "$mounts" --pwd "$PWD" "$image"
  fi
}
