package main

import _ "time/tzdata" // for --time-zone: Windows has no database of zones that Go can read
