# Completes turnpike in fish. The program itself says what may come next, so this script never needs renewing.
function __turnpike_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex '^~' $HOME -- $words[1])
    set -l choices ($program __complete -- $words[2..] "$current" 2>/dev/null)
    if test "$choices" = :files
        set -l flag (string match --regex -- '^--[^=]*=' "$current")
        set -l paths (__fish_complete_path (string replace -- "$flag" '' "$current"))
        string join \n -- "$flag"$paths
    else
        string join \n -- $choices
    end
end
complete --command turnpike --no-files --arguments '(__turnpike_complete)'
