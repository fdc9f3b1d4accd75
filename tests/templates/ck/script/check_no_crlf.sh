#!/bin/bash
! LC_ALL=C grep -lP '\r' "$@"
