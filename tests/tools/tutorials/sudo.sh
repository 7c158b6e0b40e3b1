# shellcheck shell=bash
# The tests run as root already. `watch` reads the firmware data from a folder of the test's own, so
# that it takes the machine for no cloud's, or for the type that the test names.
install /dev/stdin "$TOP/bin/sudo" <<END
#!/bin/sh
case " \$* " in
  ' -v ') ;;
  *' watch '*) exec env "\$@" --dmi '$TOP/dmi' ;;
  *) exec env "\$@" ;;
esac
END
