#!/bin/bash
! LC_ALL=C grep -lP '[^\x00-\x7F]' "$@"
