# After a mount or an unmount, the folder that this shell is in is no longer the one at its path.
function _ortak_step --on-event fish_prompt --on-event fish_preexec
    if not test . -ef $PWD; and test -d $PWD
        builtin cd -- $PWD
    end
end

function ortak
    ORTAK_SHELL=$fish_pid command ortak $argv
    set -l result $status
    _ortak_step
    return $result
end
