#!/usr/bin/env bash
# Backs up a repository, even while it serves: backup.sh rsync|rclone REPOSITORY DESTINATION
#
# This is for a destination that is no local folder; `warchain backup` serves one that is.
# No file that is backed up ever changes in place, so hard links make a snapshot that takes no space.
set -euo pipefail
umask 077
(($# == 3)) || { echo "usage: $0 rsync|rclone REPOSITORY DESTINATION" >&2 && exit 2; }
tool=$1 repository=$(realpath "$2") destination=${3%/}
snapshot=$repository/.backup
left_out='packs|index|state|run|lock|signing|seats|quarantine|crawls|backup\.json'

fail() {
  echo "$*" >&2
  exit 2
}

case $tool in
  rsync)
    add_packs() { rsync -a "$snapshot/packs" "$destination/"; }
    mirror() { rsync -a --delete "$@"; }
    ;;
  rclone)
    add_packs() { rclone copy -q "$snapshot/packs" "$destination/packs"; }
    mirror() { rclone sync -q "$@"; }
    ;;
  *) fail "the tool is rsync or rclone, not $tool" ;;
esac

# A chain's root moves with each block, and any of its values fits the other roots.
list_roots() {
  (cd "$1" && find . -regextype egrep -regex "\./($left_out|roots/chains)" -prune \
    -o -type d -path './*' ! -path './roots*' ! -path './tombstones*' -prune \
    -o -type f ! -name '.*' -printf '%i %p\n') | sort
}

link_small_files() {
  find "$repository" -mindepth 1 -maxdepth 1 ! -name '.*' \
    -regextype egrep ! -regex ".*/($left_out)" \
    -exec cp -al -t "$snapshot" {} +
}

# A merge may replace packs meanwhile, so this goes on until none is new.
link_packs() {
  local new
  for _ in $(seq 20); do
    new=$(comm -13 <(ls "$snapshot/packs") <(ls "$repository/packs"))
    [ -n "$new" ] || return 0
    (cd "$repository/packs" && xargs ln -t "$snapshot/packs" <<<"$new")
  done
  return 1
}

# Writers wait while the inventory's lock is held. A repository that has none yet may need several tries.
take_snapshot() (
  rm -rf "$snapshot" && mkdir -p "$snapshot/packs" || exit
  if [ -e "$repository/inventory/lock" ]; then
    exec 8<"$repository/inventory/lock" && flock -s 8 || exit
  fi
  link_small_files && link_packs && [ "$(list_roots "$snapshot")" = "$(list_roots "$repository")" ]
)

[ -f "$repository/format" ] || fail "$repository is no repository"
exec 9<"$repository/format"
flock -n 9 || fail "another backup of $repository is under way"
trap 'rm -rf "$snapshot"' EXIT

for tries_left in $(seq 99 -1 0); do
  errors=$(take_snapshot 2>&1) && break
  ((tries_left)) || fail "no snapshot of $repository could be made: ${errors:-it changes too often}"
done

# New packs go first and old ones last, so a backup that is cut short lacks no block that it names.
add_packs
mirror --checksum --exclude='/packs/**' --exclude='.*' "$snapshot/" "$destination/"
mirror "$snapshot/packs/" "$destination/packs/"
