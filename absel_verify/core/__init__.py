"""What every layer needs: errors, effort, files, parallel work and progress."""
